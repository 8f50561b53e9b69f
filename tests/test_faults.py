import pytest
from faults import FaultRun


@pytest.mark.slow
def test_faults_leave_the_result_of_an_unbroken_run(tmp_path):
    run = FaultRun(tmp_path)
    with run.reader():
        run.night_with_labels(kills=1)
        run.night(kills=3)
        run.night_with_labels(kills=1)
        # A stage may end before its kill.
        while run.kills.total() < 10:
            run.night(kills=3)
        run.night_during_a_training()
        run.night_with_a_killed_server()
    run.compare()
    assert len(run.faults) == 5
