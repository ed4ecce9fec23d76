import ast
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envcheck.errors import InputError

IMPORTS = """\
import argparse, os, torch
from dataclasses import dataclass, field
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, HfArgumentParser
from trl import GRPOConfig, GRPOTrainer, ModelConfig, TrlParser, get_peft_config
"""


@pytest.fixture
def script(read):
    def script(code, command=None, **more):
        files = {"train.py": IMPORTS + code}
        return read(files | ({"train.sh": command} if command else {}), **more)

    return script


@pytest.mark.parametrize(
    "code",
    [
        "GRPOConfig(num_generations=6)",
        "import trl as t\nt.GRPOConfig(num_generations=2 * 3)",
        "N: int = 4\nN += 2\nGRPOConfig(num_generations=N)",
        "a, b = 1, 6\nGRPOConfig(num_generations=max(a, b) if a < b else 0)",
        "k = dict(num_generations=1)\nk.update({'num_generations': 6})\nGRPOConfig(**k)",
        "k = {'seed': 1} | {'num_generations': 6, 'x': 1}\nk.pop('x')\nGRPOConfig(**{**k})",
        "c = GRPOConfig(num_generations=1)\nc.num_generations = 6",
        "def main(n=6):\n    return GRPOConfig(num_generations=n)\nif __name__ == '__main__':\n    main()",
        "def make(**more):\n    return GRPOConfig(**more)\nmake(num_generations=6)",
        "@app.command()\ndef train():\n    GRPOConfig(num_generations=6)",
        "@dataclass\nclass Mine:\n    n: int = field(default=6)\nGRPOConfig(num_generations=Mine().n)",
        "class Job:\n    def __init__(self, n):\n        self.n = n\n"
        "    def go(self):\n        GRPOConfig(num_generations=self.n)\nJob(6).go()",
        "p = argparse.ArgumentParser()\np.add_argument('--num-gen', type=int, default=6)\n"
        "GRPOConfig(num_generations=p.parse_args().num_gen)",
        "GRPOConfig(num_generations=int(os.environ.get('GROUP', '6')))",
        "if ready():\n    n = 6\nelse:\n    n = 6\nGRPOConfig(num_generations=n)",
        "from trl import SFTConfig\nSFTConfig()\nGRPOConfig(num_generations=6)",
    ],
)
def test_a_value_is_followed_to_the_config(code, script):
    run = script(code)
    assert (run.framework, run.entry, run.options_whole) == ("trl", "GRPOConfig", True)
    assert run.get("generations").value == 6


@pytest.mark.parametrize(
    "code",
    [
        "n = torch.cuda.device_count()",
        "n = int(os.environ.get('WORLD_SIZE', 1))",
        "n = 2\nif torch.cuda.is_available():\n    n = 4",
        "n = 2\nfor row in rows:\n    n = 4\n    break",
        "n = 2\ntry:\n    n = probe() and 8\nexcept OSError:\n    n = 4",
        "n = 2\ndef grow():\n    global n\n    n = 4\ngrow()",
        "k = {'n': 2}\nk.update(load())\nn = k['n']",
        "k = {'n': 2}\nfor key, value in more:\n    k[key] = value\nn = k['n']",
        "sizes = [1]\nif big():\n    sizes.append(2)\nn = len(sizes)",
        "sizes = [2, 4]\nsizes.pop()\nn = sizes[-1]",
        "def pick():\n    if big():\n        return 2\n    return 4\nn = pick()",
        "def again(n):\n    return again(n)\nn = again(2)",
        "n = 10 ** 10 ** 10",
    ],
)
def test_a_value_that_only_running_would_tell_is_unknown(code, script):
    run = script(f"{code}\nGRPOConfig(num_generations=n)")
    assert not run.options["num_generations"].known
    assert run.get("generations") is None


def test_unresolved_keywords_hide_the_defaults_but_not_the_rest(script):
    run = script("GRPOConfig(bf16=True, **load())")
    assert not run.options_whole
    assert run.get("precision").value == "bf16"
    assert run.get("generations") is None


def test_a_keyword_is_located_where_it_is_written(script):
    run = script("k = {\n    'beta': 0.1,\n}\nGRPOConfig(\n    seed=1,\n    **k)")
    assert [run.options[name].location.line for name in ("beta", "seed")] == [7, 10]


def test_flags_replace_argument_defaults(script):
    code = "p = argparse.ArgumentParser()\np.add_argument('--n', type=int, default=6)\n"
    code += "p.add_argument('--fast', action='store_true')\na = p.parse_args()\n"
    run = script(code + "GRPOConfig(num_generations=a.n, use_vllm=a.fast)", "python train.py --n 3 --fast")
    assert (run.get("generations").value, run.get("vllm").value) == (3, True)


def test_a_parsed_config_takes_flags_over_the_recipe(script, known):
    code = "@dataclass\nclass Mine:\n    task: str = 'a'\n"
    code += "mine, args, model = TrlParser((Mine, GRPOConfig, ModelConfig)).parse_args_and_config()\n"
    code += "GRPOTrainer(model.model_name_or_path, args=args, peft_config=get_peft_config(model))"
    recipe = (
        "model_name_or_path: Qwen/Qwen3-4B\nnum_generations: 4\nuse_peft: true\nenv:\n  NCCL_DEBUG: INFO\n"
    )
    run = script(code, "python train.py --config r.yaml --num_generations 2", beside={"r.yaml": recipe})
    assert {"model": "Qwen/Qwen3-4B", "generations": 2, "lora": True}.items() <= known(run.settings).items()
    assert run.own_options == {"task"}
    assert known(run.variables) == {"NCCL_DEBUG": "INFO"}


def test_a_config_file_that_the_script_loads_is_followed(script):
    code = "import yaml\np = argparse.ArgumentParser()\np.add_argument('--config')\n"
    code += "with open(p.parse_args().config) as file:\n    config = yaml.safe_load(file)\n"
    code += "GRPOConfig(**config['training'])"
    beside = {"c.yaml": "model: m\ntraining:\n  num_generations: 6\n"}
    run = script(code, "python train.py --config c.yaml", beside=beside)
    assert (list(run.options), run.options_whole) == (["num_generations"], True)
    assert str(run.get("generations").location) == "c.yaml:3"


def test_a_parsed_config_with_no_command_has_unknown_options(script):
    run = script("(args,) = HfArgumentParser(GRPOConfig).parse_args_into_dataclasses()")
    assert (run.entry, run.options_whole, run.get("generations")) == ("GRPOConfig", False, None)


@pytest.mark.parametrize(
    "code",
    [
        "class Mine(GRPOTrainer):\n    def compute_loss(self): ...\nMine('m', args=GRPOConfig())",
        "from transformers import Trainer\nclass GRPOTrainer(Trainer):\n    pass\n"
        "GRPOTrainer('m', args=GRPOConfig())",
        "from trainer import Qwen2VLGRPOTrainer\nQwen2VLGRPOTrainer('m', args=GRPOConfig())",
        "from trainer import AGRPOTrainer, BGRPOTrainer\n"
        "(AGRPOTrainer if x() else BGRPOTrainer)(args=GRPOConfig())",
    ],
)
def test_a_trainer_of_ones_own_is_not_trls(code, script):
    run = script(code)
    assert (run.framework, run.get("grpo").value) == ("other", True)


def test_a_config_subclass_in_another_module_keeps_its_own_fields(script):
    configs = (
        "import trl\nclass GRPOConfig(trl.GRPOConfig):\n    hub: str = ''\n    num_generations: int = 4\n"
    )
    code = "from app.configs import GRPOConfig\nGRPOTrainer('m', args=GRPOConfig(hub='x', beta=0))"
    run = script(code, beside={"app/configs.py": configs})
    assert (run.framework, run.get("generations").value) == ("trl", 4)
    assert [run.options[name].via for name in ("hub", "beta")] == ["attribute", "keyword"]


def test_modules_that_import_each_other_are_read_once(script):
    run = script(
        "from a import N\nGRPOConfig(num_generations=N)",
        beside={"a.py": "import b\nN = 6", "b.py": "import a"},
    )
    assert run.get("generations").value == 6


def test_the_policy_is_the_model_that_the_trainer_gets(script, known):
    run = script("""
judge = AutoModelForCausalLM.from_pretrained("judge", device_map="auto")
AutoTokenizer.from_pretrained("policy", device_map="auto")
model = AutoModelForCausalLM.from_pretrained(
    "policy", torch_dtype=torch.float16, attn_implementation="flash_attention_2",
    quantization_config=BitsAndBytesConfig(load_in_8bit=True))
GRPOTrainer(model=get_peft_model(model, LoraConfig(r=32)), args=GRPOConfig())
""")
    expected = {"model": "policy", "model_dtype": "fp16", "attention": "flash_attention_2"}
    expected |= {"quantization": "8bit", "lora": True, "lora_rank": 32, "device_map": False}
    assert expected.items() <= known(run.settings).items()
    assert len(run.loads) == 2


@pytest.mark.parametrize(("bits", "line"), [(4, 12), (16, None)])
def test_a_device_map_on_the_quantized_path_counts_only_if_the_flags_take_it(bits, line, script):
    code = """@dataclass
class Mine(GRPOConfig):
    bits: int = 16
(args,) = HfArgumentParser(Mine).parse_args_into_dataclasses()
more = {}
if args.bits in [4, 8]:
    more.update(dict(device_map={"": args.device}))
AutoModelForCausalLM.from_pretrained("m", **more)"""
    [load] = script(code, f"deepspeed train.py --bits {bits}").loads
    keyword = load.keywords.get("device_map")
    assert (keyword and keyword.location.line) == line
    assert load.after_setup


def test_unsloth_starts_vllm_itself(read, known):
    code = """
        from unsloth import FastLanguageModel
        from trl import GRPOConfig, GRPOTrainer
        model, _ = FastLanguageModel.from_pretrained(model_name="m", fast_inference=True, max_seq_length=512)
        GRPOTrainer(model=FastLanguageModel.get_peft_model(model, r=8), args=GRPOConfig())
    """
    expected = {
        "unsloth": True,
        "vllm": True,
        "vllm_max_model_len": 512,
        "quantization": "4bit",
        "lora_rank": 8,
    }
    assert expected.items() <= known(read({"train.py": code}).settings).items()


def test_variables_set_in_python_join_those_of_the_shell(script, known):
    code = "os.environ['A'] = '1'\nos.environ.setdefault('B', '2')\nos.environ.pop('C', None)\nGRPOConfig()"
    assert known(script(code, "B=3 C=4 python train.py").variables) == {"A": "1", "B": "3", "C": None}


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": ["x = ("]}, *cells]}, indent=1)


def test_a_notebook_is_read_across_cells(read, known):
    text = notebook(
        "%%capture\nif True:\n    !pip install trl \\\n  vllm\n%env VLLM_USE_V1=0",
        "this cell is ( broken",
        "from trl import GRPOConfig\nn = 6",
        "GRPOConfig(\n    num_generations=n)",
    )
    run = read({"grpo.ipynb": text})
    assert (run.get("generations").value, run.get("processes").value) == (6, 1)
    assert known(run.variables) == {"VLLM_USE_V1": "0"}


def test_a_notebook_can_write_a_script_and_launch_it(read):
    text = notebook(
        "%%writefile t.py\nfrom trl import GRPOConfig\nGRPOConfig(num_generations=6)",
        "!torchrun --nproc_per_node 2 t.py",
    )
    run = read({"grpo.ipynb": text})
    assert (run.get("generations").value, run.get("processes").value) == (6, 2)


def test_invalid_python_is_refused_with_its_line(script):
    with pytest.raises(InputError, match=r"train\.py:6 is not valid Python"):
        script("def (")


_LEAVES = [
    "a",
    "b",
    "f",
    "C",
    "1",
    "''",
    "'x'",
    "None",
    "[]",
    "{}",
    "os.environ",
    "p",
    "torch.half",
    "dict",
    "len",
]
_LEAVES += [
    "GRPOConfig",
    "GRPOTrainer",
    "TrlParser",
    "AutoModelForCausalLM.from_pretrained",
    "get_peft_model",
]
_FORMS = [
    "{}({})",
    "{}(*{})",
    "{}(**{})",
    "{}(args={})",
    "{}(model_init_kwargs={})",
    "{}(deepspeed={})",
    "{}[{}]",
]
_FORMS += [
    "[{}, {}]",
    "{{{}: {}}}",
    "({} + {})",
    "({} | {})",
    "({} in {})",
    "({} == {})",
    "({} if g() else {})",
]
_FORMS += [
    f"({{}}).{name}({{}})" for name in ("get", "update", "append", "add_argument", "parse_args", "setdefault")
]
_EXPRESSION = st.recursive(
    st.sampled_from(_LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(_FORMS), inner, inner),
    max_leaves=5,
)
_STATEMENTS = [
    "a = {}",
    "b = a = {}",
    "a, *b = {}",
    "a.model = {}",
    "a['k'] = {}",
    "if g(): b = {}",
    "for a in {}: b = a",
]
_STATEMENTS += ["def f(a=1, **b): return {}", "class C({}): a = 1", "GRPOTrainer({}, args=GRPOConfig(k=a))"]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.builds(str.format, st.sampled_from(_STATEMENTS), _EXPRESSION), max_size=6))
def test_any_valid_python_gives_plain_values(script, statements):
    code = "p = argparse.ArgumentParser()\n" + "\n".join(statements)
    ast.parse(code)
    run = script(code, "torchrun train.py --x 1")
    assert "\ue000" not in json.dumps(
        [each.value for each in (*run.options.values(), *run.settings.values())], ensure_ascii=False
    )
