select $key from $removed anti join $added using ($key)
