"""vLLM's own groups, through which trainers such as verl and OpenRLHF send weights to their engines."""

import sys

from rayvitals.probe import setups
from rayvitals.probe.frameworks.torch import membership_in
from rayvitals.probe.hooks import Call, Hook, Steps


def _create_stateless(call: Call) -> Steps:
    """It only opens a store, in which rank 0 waits for the others."""
    given = call.arguments
    group = setups.membership(f"{given['host']}:{given['port']}", given["rank"], given["world_size"], None)
    yield from setups.timed(call, group, "rendezvous")


def _create_communicator(call: Call) -> Steps:
    """NCCL connects here, over a stateless group or one of torch's."""
    given = call.arguments["group"]
    if hasattr(given, "store"):
        group = setups.world("nccl", None, given.world_size, given.rank, given.store)
    elif (found := membership_in(given)) is not None:
        group = found
    else:
        return
    if group.world_size > 1:
        yield from setups.timed(call, group, "rendezvous")


def _create_both(call: Call) -> Steps:
    """verl opens the store itself, and then makes the communicator."""
    given, backend = call.arguments, "hccl" if "torch_npu" in sys.modules else "nccl"
    address = f"{given['master_address']}:{given['master_port']}"
    yield from setups.timed(
        call, setups.membership(address, given["rank"], given["world_size"], backend), "rendezvous"
    )


# Releases of these differ much, and many lack one or another.
HOOKS = (
    Hook("vllm.distributed.utils", "StatelessProcessGroup.create", _create_stateless, optional=True),
    Hook(
        "vllm.distributed.device_communicators.pynccl",
        "PyNcclCommunicator.__init__",
        _create_communicator,
        optional=True,
    ),
    Hook("verl.utils.distributed", "stateless_init_process_group", _create_both, optional=True),
    Hook(
        "verl.experimental.one_step_off_policy.distributed_utils",
        "vllm_stateless_init_process_group",
        _create_both,
        optional=True,
    ),
)
