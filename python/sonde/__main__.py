"""`python -m sonde SCRIPT`: runs a script with its Hugging Face models watched."""

from sonde._runner import main

main()
