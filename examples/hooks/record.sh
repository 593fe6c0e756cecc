#!/bin/sh
# Appends each request to a file, and changes nothing. A request starts with its id: {"id":7,...
while IFS= read -r request; do
    printf '%s\n' "$request" >> "$1"
    printf '%s}\n' "${request%%,*}"
done
