"""What each task of a run does. A step takes typed results, returns one, and knows no Prefect."""
