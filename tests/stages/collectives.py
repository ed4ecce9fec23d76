"""Run by each of two ranks: collectives that NCCL has, with the results that it gives."""

import importlib

importlib.import_module("envcheck.on_cpu.collectives")  # before torch, as in a real run
torch = importlib.import_module("torch")
dist = torch.distributed
dist.init_process_group("nccl")
rank, average = dist.get_rank(), dist.ReduceOp.AVG


def own(size=2):
    return torch.full((size,), rank + 1.0)


result = own()
assert dist.all_reduce(result, average) is None
assert result.tolist() == [1.5, 1.5]

result = own()
dist.all_reduce(result, op=average, async_op=True).wait()
assert result.tolist() == [1.5, 1.5]

result = own()
dist.reduce(result, 0, op=average)
assert rank != 0 or result.tolist() == [1.5, 1.5]

result = own(1)
dist.reduce_scatter_tensor(output=result, input=own(), op=average)
assert result.tolist() == [1.5]

result = own(rank + 1)
dist.reduce_scatter(result, [own(1), 10 * own(2)])
assert result.tolist() == [[3], [30, 30]][rank]

parts = [own(rank + 1), own(rank + 1)]
dist.all_to_all(parts, [own(1), 10 * own(2)], async_op=True).wait()
assert [part.tolist() for part in parts] == [[[1], [2]], [[10, 10], [20, 20]]][rank]

result = torch.zeros(2, 2)
dist.all_gather_into_tensor(result, own())
assert result.tolist() == [[1, 1], [2, 2]]
dist.destroy_process_group()
