# Short for `python run.py TASK`, which does the work.
PYTHON ?= python3

.PHONY: demo test lint bench docs
.NOTPARALLEL:

demo test lint bench docs:
	$(PYTHON) run.py $@ $(ARGS)
