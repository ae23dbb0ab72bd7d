"""All that can be done with a project, for Python and the commands alike."""
