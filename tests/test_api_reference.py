import inspect
import re

import pytest
from helpers import ROOT

import mscsr_tf


@pytest.mark.parametrize("name", sorted(set(mscsr_tf.__all__) - {"InputError"}))
def test_reference_lists_the_parameters_of_each_public_name(name):
    heading = re.search(rf"### `{name}\((.*)\)`", (ROOT / "docs/api.md").read_text("utf-8"))
    assert heading
    value = getattr(mscsr_tf, name)
    parameters = inspect.signature(value.__init__ if inspect.isclass(value) else value).parameters
    expected = [key for key in parameters if key not in ("self", "kwargs")]
    assert re.findall(r"(?:^|, )(\w+)", heading[1]) == expected
