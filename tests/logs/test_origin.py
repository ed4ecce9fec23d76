"""Which failure of a log is the one that counts."""

import itertools

import pytest

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 4.64 GiB."
FULL = "OSError: [Errno 28] No space left on device"
TIMEOUT = (
    "[rank0]:[E424 01:11:21.16 ProcessGroupNCCL.cpp:629] [Rank 0] Watchdog caught collective "
    "operation timeout\n"
)
CHILD = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n=====\ntrain.py FAILED"
KILLED = (
    "E0521 15:43:03.1 146 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: "
    "-9) local_rank: 1\n"
)
UPDATE = ("train.py:<module>", "accelerate/accelerator.py:backward")


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "[rank3]: ",
        "[default1]:[rank1]: ",
        " 12: [rank12]: ",
        "\x1b[36m(WorkerDict pid=4101, ip=10.0.0.2)\x1b[0m ",
        "[36m(TaskRunner pid=7)[0m ",
        "(EngineCore_DP0 pid=372) ERROR 03-09 01:15:14 [core.py:1006] ",
        "2024-06-28T06:11:52.685Z (LLMRayActor pid=2) ERROR 06-28 06:11:45 worker_base.py:145] ",
        "gpu-node-02: ",
        "10.0.0.12: [rank9]: ",
        "[1,3]<stderr>:",
        "trainer-1  | ",
        "> ",
        "pod/trainer/main stderr F ",
    ],
)
def test_a_traceback_is_read_under_any_prefix(prefix, traceback, explained):
    [found] = explained(traceback(OOM, *UPDATE, prefix=prefix))
    assert (found.id, found.title) == ("gpu-out-of-memory", "The GPU ran out of memory in the update")
    assert found.excerpt == f'File "…/accelerate/accelerator.py", line 12, in backward\n{OOM}'


def test_interleaved_ranks_keep_their_own_frames(traceback, explained):
    first = traceback(OOM, *UPDATE, prefix="[rank1]: ").splitlines(keepends=True)
    second = traceback(OOM, "train.py:<module>", "vllm/llm.py:wake_up", prefix="[rank0]: ").splitlines(
        keepends=True
    )
    assert explained("".join(itertools.chain(*zip(first, second, strict=True))))[0].title.endswith(
        "in the update"
    )


def test_a_traceback_glued_to_a_progress_bar_is_read(traceback, explained):
    log = "  0%|  | 0/9 [00:00<?, ?it/s]\r 11%|█ | 1/9 [00:24<03:12, 24.37s/it]" + f"[rank1]: {FULL}\n"
    assert explained(log)[0].excerpt == FULL


def test_the_cascade_is_not_blamed_even_if_it_is_printed_first(traceback, explained):
    peer = traceback(
        "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer", prefix="[rank0]: "
    )
    log = peer + TIMEOUT + traceback(FULL, prefix="[rank1]: ") + KILLED + traceback(CHILD)
    assert [found.id for found in explained(log)] == ["disk-full"]


def test_an_unknown_error_is_shown_and_its_cascade_is_not_offered_as_the_cause(traceback, explained):
    [found] = explained(
        traceback("KeyError: 'answer'", prefix="[rank1]: ") + TIMEOUT + KILLED + traceback(CHILD)
    )
    assert (found.id, found.severity) == ("unknown-error", "note")
    assert found.excerpt.endswith("KeyError: 'answer'")


def test_a_cascade_alone_is_reported_as_what_it_is(traceback, explained):
    assert explained(TIMEOUT + traceback(CHILD))[0].id == "nccl-timeout"
    assert "another process failed" in explained(traceback(CHILD))[0].detail


def test_a_kill_is_the_hosts_memory_and_not_the_gpus(traceback, steps, explained):
    [found] = explained(steps() + KILLED + traceback(CHILD))
    assert found.id == "process-killed"
    assert "RAM" in found.title
    slurm = "slurmstepd: error: Detected 1 oom_kill event in StepId=8.0.\n"
    assert explained(steps() + slurm + KILLED)[0].id == "host-out-of-memory"


@pytest.mark.parametrize(
    "frames", [("rewards.py:accuracy",), ("trl/trainer/grpo_trainer.py:_calculate_rewards",)]
)
def test_errors_that_training_outlived_are_passed_over(frames, traceback, steps, explained):
    caught = traceback("ModuleNotFoundError: No module named 'peft'", *frames)
    assert explained(caught + steps() + KILLED)[0].id == "process-killed"


def test_errors_of_the_policys_own_code_are_passed_over(steps, explained):
    sandbox = 'Traceback (most recent call last):\n  File "<string>", line 1, in <module>\nMemoryError\n'
    assert explained(sandbox + steps() + TIMEOUT)[0].id == "nccl-timeout"


def test_a_traceback_that_was_logged_as_a_warning_is_no_failure(traceback, explained):
    warned = traceback(
        FULL, "vllm/utils/import_utils.py:_has_module", prefix="WARNING 06-25 16:32:09 [utils.py:408] "
    )
    assert [found.id for found in explained(warned)] == ["no-error-in-log"]
    assert explained(warned + traceback(OOM))[0].id == "gpu-out-of-memory"


def test_an_optional_import_that_failed_long_before_is_passed_over(traceback, explained):
    optional = traceback(
        "ModuleNotFoundError: No module named 'triton'", "xformers/__init__.py:_is_triton_available"
    )
    assert explained(optional + "loading\n" * 20 + traceback(OOM))[0].id == "gpu-out-of-memory"


def test_a_retry_before_an_uncaught_error_does_not_hide_it(traceback, explained):
    assert explained("Retrying in 8s [Retry 5/5].\n" + traceback(FULL))[0].id == "disk-full"


def test_of_two_runs_in_one_log_the_later_counts(traceback, steps, explained):
    assert explained(traceback(FULL) + steps() + traceback(OOM))[0].id == "gpu-out-of-memory"


def test_a_run_that_finished_has_no_failure_unless_it_failed_afterwards(traceback, steps, explained):
    log = traceback(OOM, "rewards.py:judge") + steps() + "{'train_runtime': 12.5}\n"
    assert [(found.id, found.severity) for found in explained(log)] == [("no-error-in-log", "note")]
    assert explained(log + traceback(FULL))[0].id == "disk-full"


def test_a_chain_is_traced_past_its_wrappers(traceback, explained):
    log = (
        traceback("LookupError: first try", "trl/a.py:f")
        + "\nDuring handling of the above exception, another exception occurred:\n\n"
        + traceback("ZeroDivisionError: division by zero", "trl/b.py:g")
        + "\nThe above exception was the direct cause of the following exception:\n\n"
        + traceback("RuntimeError: Failed to import trl.trainer because of the following error")
    )
    assert explained(log)[0].excerpt.endswith("ZeroDivisionError: division by zero")


def test_rays_remote_traceback_belongs_to_the_error_that_wraps_it(traceback, explained):
    outer = traceback("ray.exceptions.RayTaskError(OutOfMemoryError): ray::WorkerDict.run() (pid=9)")
    remote = traceback(OOM, "verl/workers/actor/dp_actor.py:compute_log_prob").partition("\n")[2]
    assert explained(outer + remote)[0].title.endswith("while computing log-probs")


def test_nccls_own_warning_explains_its_error(traceback, explained):
    warning = "node1:41:41 [0] include/alloc.h:103 NCCL WARN Cuda failure 'out of memory'\n"
    error = traceback("torch.distributed.DistBackendError: NCCL error in: x.cpp:1, unhandled cuda error")
    assert explained(error)[0].id == "nccl-error"
    assert explained(warning + error)[0].id == "gpu-out-of-memory"


def test_a_notebooks_traceback_is_read(explained):
    log = (
        "OutOfMemoryError                          Traceback (most recent call last)\nCell In[4], line 2\n"
        "----> 2 trainer.train()\n\nFile "
        "/usr/lib/python3.11/dist-packages/torch/_tensor.py:581, in Tensor.backward(self)\n"
        "--> 581 torch.autograd.backward(\n\nOutOfMemoryError: CUDA out of memory.\n"
    )
    assert explained(log)[0].title.endswith("in the update")
