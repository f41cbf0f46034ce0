import pytest

from bellglass import BellglassError, Spec, load
from bellglass.record.settings import StoredPolicy, StoredSpec
from bellglass.spec.policy import Policy
from tests.records import make_record


@pytest.mark.parametrize(("stored", "value"), [(StoredSpec, Spec), (StoredPolicy, Policy)])
def test_no_field_is_lost_on_loading(stored, value):
    assert set(value.__struct_fields__) <= stored.__annotations__.keys()


def test_a_spec_of_the_wrong_shape_is_named_as_damage(tmp_path):
    file = make_record(tmp_path / "r", spec={"tools": ["/opt/a"]}).path / "run.json"
    file.write_text(file.read_text().replace('"/opt/a"', "7"))
    with pytest.raises(BellglassError, match=r"is damaged: .*spec\.tools"):
        load(tmp_path / "r")
