import pytest

from poolgate.site_lists.near_misses import near_misses


@pytest.mark.parametrize(
    ("listed", "how"),
    [
        ("/DC=x/CN=jo lee", "case"),
        ("/DC=x/CN=Jo  Lée", "spaces"),
        ("/DC=x/CN=Jo Lee/CN=12345", "further CN"),
        ("/CN=Jo Lee/DC=x", "order"),
        ("/DC=x/CN=Jo Lee jlee", "goes on"),
        ("/DC=x/CN=Jo", "ends earlier"),
    ],
)
def test_near_misses(listed, how):
    ((_, member, said),) = near_misses(["/DC=x/CN=Jo Lee"], ["/DC=x/CN=Oj Eel", listed, "al"])
    assert member == listed and how in said
