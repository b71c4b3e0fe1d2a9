"""The kinds of task. Each says how a sheet is made solvable, judged and hinted at."""

from nlwidgets.classroom.tasks.by_hand import MATCH, START
from nlwidgets.classroom.tasks.choose import CHOOSE
from nlwidgets.classroom.tasks.diagnose import DIAGNOSE
from nlwidgets.classroom.tasks.estimate import ESTIMATE

TASKS = {
    "match": MATCH,
    "start": START,
    "choose": CHOOSE,
    "diagnose": DIAGNOSE,
    "estimate": ESTIMATE,
}
