from $added anti join $removed using ($key, _entry_hash, model_version, scored_at, status)
