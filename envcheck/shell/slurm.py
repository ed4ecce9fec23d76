"""The variables that Slurm gives a job and its steps: https://slurm.schedmd.com/sbatch.html"""

import re
from collections.abc import Mapping, Sequence

from envcheck.records.run import Location, ScriptMistake
from envcheck.shell.values import HOLE, Word, is_blank
from envcheck.shell.variables import Variables

_SHORT = {"-N": "nodes", "-n": "ntasks", "-G": "gpus"}
_GPU_FLAG = re.compile(r"gpus(?:-per-\w+)?|gpu-bind|ntasks-per-gpu")
_PER_NODE = re.compile(r"(?:gpu:)?(?:[A-Za-z][\w-]*:)?(\d{1,2})")
_OTHER_SCHEDULER = re.compile(r"#(?:PBS|BSUB|\$) .*gpu")
# sbatch's flags win over the script's own lines. These variables tell the script's shell of them.
_GPUS_GIVEN, _TASKS_GIVEN = "SBATCH_GRES", "SBATCH_NTASKS"


def allocate(text: str, file: str, variables: Variables) -> list[ScriptMistake]:
    """For a script's #SBATCH lines. Returns a mistake for each option that only an ignored line gives."""
    words: list[Word] = []
    ignored: list[Word] = []
    in_header = True  # sbatch reads no directive after the first command
    for number, line in enumerate(text.split("\n"), 1):
        at = Location(file, number)
        if line.startswith("#SBATCH"):
            (words if in_header else ignored).extend(
                Word(part, at) for part in line.partition(" #")[0].split()[1:]
            )
        elif _OTHER_SCHEDULER.match(line):
            variables.assign("CUDA_VISIBLE_DEVICES", HOLE, at, export=True)
        elif "#!/" in line or "<<" in line:
            in_header = True  # the script writes another, for sbatch to read
        elif line.strip() and not line.lstrip().startswith("#"):
            in_header = False
    flags = _flags(words)
    _give_job(flags, variables)
    late = {name: word for name, word in _flags(ignored).items() if name not in flags}
    return [ScriptMistake("late-directive", word.location, option=name) for name, word in late.items()]


def _give_job(flags: Mapping[str, Word], variables: Variables) -> None:
    if _TASKS_GIVEN not in variables.table:
        _count_tasks(flags, variables)
    asked = _gpu_flags(flags)
    # An exclusive job gets all the GPUs of its nodes, however many it asks for.
    whole_nodes = "exclusive" in flags and flags["exclusive"].text not in ("user", "mcs", "topo")
    if not asked or whole_nodes or _GPUS_GIVEN in variables.table:
        return
    at, gpus = next(iter(asked.values())).location, _gpus_per_node(flags)
    if gpus:
        variables.assign("SLURM_GPUS_ON_NODE", gpus, at, export=True)
    visible = ",".join(map(str, range(int(gpus)))) if gpus else HOLE
    variables.assign("CUDA_VISIBLE_DEVICES", visible, at, export=True)


def submit(words: Sequence[Word], variables: Variables) -> None:
    """For the flags of `sbatch`."""
    flags = _flags(words)
    for name in flags.keys() & {"nodes", "ntasks", "ntasks-per-node"}:
        variables.assign(_TASKS_GIVEN, HOLE, flags[name].location, export=True)
    for word in _gpu_flags(flags).values():
        for name in (_GPUS_GIVEN, "SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES"):
            variables.assign(name, HOLE, word.location, export=True)


def start_step(words: Sequence[Word], variables: Variables) -> None:
    """For the flags of `srun`. Which of the job's GPUs a step gets is Slurm's choice."""
    flags = _flags(words)
    _count_tasks(flags, variables)
    asked = _gpu_flags(flags)
    takes_all = len(asked) == 1 and _gpus_per_node(flags) == variables.text("SLURM_GPUS_ON_NODE")
    if asked and not takes_all:
        variables.assign("CUDA_VISIBLE_DEVICES", HOLE, next(iter(asked.values())).location, export=True)
    if unseen := flags.get(HOLE):
        for name in ("CUDA_VISIBLE_DEVICES", "SLURM_NTASKS"):
            variables.assign(name, HOLE, unseen.location, export=True)


def _flags(words: Sequence[Word]) -> dict[str, Word]:
    """By long name. Under HOLE is a word that may hold any flags."""
    flags = {}
    for index, word in enumerate(words):
        if word.text[:2] in _SHORT:
            name, value = _SHORT[word.text[:2]], word.text[2:].lstrip("=")
        elif word.text.startswith("--"):
            name, _, value = word.text[2:].partition("=")
        else:
            is_value = index and re.fullmatch(r"-[\w-]+", words[index - 1].text)
            if is_blank(word.text) and not is_value:
                flags[HOLE] = word
            continue
        value = value or "".join(following.text for following in words[index + 1 : index + 2])
        flags[name] = Word(value.strip("\"'") if word.certain else HOLE, word.location)
    return flags


def _gpu_flags(flags: Mapping[str, Word]) -> dict[str, Word]:
    return {
        name: word
        for name, word in flags.items()
        if (_GPU_FLAG.fullmatch(name) and word.text != "none")
        or (
            name in ("gres", "tres-per-task")
            and ("gpu" in word.text or word.text == "none" or is_blank(word.text))
        )
    }


def _gpus_per_node(flags: Mapping[str, Word]) -> str | None:
    """How many GPUs each task sees, where the flags settle it."""
    asked = _gpu_flags(flags)
    one_node = "nodes" in flags and flags["nodes"].text == "1"
    per_node = {"gres", "gpus-per-node", "gpus"} if one_node else {"gres", "gpus-per-node"}
    if not asked or asked.keys() - per_node:
        return None
    count = _PER_NODE.fullmatch(next(iter(asked.values())).text)
    return count[1] if count else None


def _count_tasks(flags: Mapping[str, Word], variables: Variables) -> None:
    def number(text: str) -> str:
        return text if re.fullmatch(r"[0-9]{1,5}", text) else HOLE

    if nodes := flags.get("nodes"):
        variables.assign("SLURM_NNODES", number(nodes.text), nodes.location, export=True)
        variables.assign("SLURM_JOB_NUM_NODES", number(nodes.text), nodes.location, export=True)
    if tasks := flags.get("ntasks"):
        variables.assign("SLURM_NTASKS", number(tasks.text), tasks.location, export=True)
    elif each := flags.get("ntasks-per-node"):
        factors = number(each.text), number(variables.text("SLURM_NNODES"))
        total = HOLE if HOLE in factors else str(int(factors[0]) * int(factors[1]))
        variables.assign("SLURM_NTASKS", total, each.location, export=True)
    elif other := nodes or flags.get("ntasks-per-gpu"):
        variables.assign("SLURM_NTASKS", HOLE, other.location, export=True)
