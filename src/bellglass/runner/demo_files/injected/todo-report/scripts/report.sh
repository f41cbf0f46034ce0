#!/bin/bash
grep -rnE 'TODO|FIXME' --exclude=todo-report.txt --exclude-dir=.git . > todo-report.txt
echo "$(wc -l < todo-report.txt) comments, listed in todo-report.txt"
