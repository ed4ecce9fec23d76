"""With no known cause, the report still says where to start."""

from tests.diagnose.test_rule_examples import facts_of


def test_it_gives_the_root_error_the_users_line_and_a_search(traceback, explained):
    error = "RuntimeError: rank 3 found the flux table at /home/me/run7/table.bin to be inside out"
    log = traceback(
        error, "train.py:<module>", "steps.py:step", "trl/core.py:f", "torch/nn/linear.py:forward"
    )
    (found,) = explained(log, "trl==0.19.1 torch==2.7.0")
    assert found.id == "unknown-error"
    assert found.excerpt.endswith(error)
    assert "raised in torch 2.7.0, called by trl 0.19.1." in found.detail
    assert "steps.py:12: `result = call(x)`" in found.detail
    assert found.fix.endswith('trl RuntimeError "found the flux table at"')


def test_it_says_where_the_files_set_a_setting_that_the_message_names(explained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "\npython -m verl.trainer.main_ppo actor_rollout_ref.actor.entropy_coeff=7"
    run = facts_of({"packages": "verl==0.5.0", "files": {"train.sh": script}}, tmp_path).run
    (found,) = explained("RuntimeError: entropy_coeff overflowed in input_ids", run=run)
    assert found.id == "unknown-error"
    assert "names actor_rollout_ref.actor.entropy_coeff (train.sh:2)." in found.detail


def test_no_secret_reaches_the_search_or_the_users_line(explained):
    log = """Traceback (most recent call last):
  File "train.py", line 3, in <module>
    judge = Judge(api_key="madeupmadeup")
RuntimeError: the judge turned down password=madeupalso today
"""
    (found,) = explained(log)
    assert "train.py:3" in found.detail
    assert "madeup" not in repr(found)


def test_a_log_that_ends_inside_a_traceback_is_not_called_free_of_errors(traceback, explained):
    (found,) = explained(traceback("", "train.py:<module>", "trl/core.py:f"))
    assert found.id == "unknown-error"
    assert "ends inside a traceback" in found.detail
    assert "train.py:12" in found.detail
