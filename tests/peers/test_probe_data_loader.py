"""A real DataLoader's worker takes the crash signals for itself, and the probe goes in front of it again."""

import pytest

from tests.harness.cluster import exhaustive
from tests.probe.probed import Probed
from tests.probe.test_children import notes

JOB = """
    import torch
    class Samples:
        def __len__(self):
            return 1
        def __getitem__(self, index):
            ctypes.string_at(0)
    if __name__ == "__main__":
        try:
            list(torch.utils.data.DataLoader(Samples(), num_workers=1, multiprocessing_context={method!r}))
        except RuntimeError as error:
            print("DataLoader worker" in str(error))
"""


@pytest.mark.parametrize("method", ["spawn", exhaustive("fork"), exhaustive("forkserver")])
def test_its_crash_leaves_the_python_stack_and_torchs_own_words(tmp_path, method):
    probed = Probed(tmp_path)
    outcome = probed.run(JOB.format(method=method))
    assert outcome.stdout == "True\n"
    assert "Unexpected segmentation fault encountered in worker" in outcome.stderr
    (saved,) = notes(probed, "libraries")
    assert "in __getitem__" in saved["stack"]
    assert saved["fault"]
