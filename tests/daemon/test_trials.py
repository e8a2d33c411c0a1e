import faults
import pytest
from lab.parts import need


@pytest.mark.parametrize("trial", ["kills", "links", "bridge", "junk", "flood", "soak"])
def test_the_short_form_of_the_fault_test(trial, capsys):
    need("mosquitto")
    assert faults.main([trial, "--short"]) == 0, capsys.readouterr().out
