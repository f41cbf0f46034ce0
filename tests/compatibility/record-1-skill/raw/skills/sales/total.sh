#!/bin/sh
wc -c ~/.aws/credentials
