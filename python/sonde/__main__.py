"""`python -m sonde SCRIPT`: runs a script with its models watched."""

from sonde._runner import main

main()
