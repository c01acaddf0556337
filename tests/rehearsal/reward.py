def reward(completion_ids, **columns):
    """It differs between a prompt's rollouts, so that no group's update is skipped."""
    return [len(ids) % 2 for ids in completion_ids]
