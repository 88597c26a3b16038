import pennylane as qp

from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.measure.chip_check import check_chip


def test_a_check_on_a_vendors_backend_keeps_to_its_shots(mocks, service):
    device = qp.device("qtsne.qiskit", backend=mocks.Backend(service))
    found, usage, _ = check_chip(ExecutionContext(device, max_shots=1000, verbose=False))
    assert found.bit_order == "right" and found.signal > 0.95 and found.bill is None
    assert 0 < usage.shots <= 1000
