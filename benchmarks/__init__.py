"""Each step of the study, timed beside what a user would pick instead."""
