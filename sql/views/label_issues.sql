select
    row_number() over (order by label_probability, text_hash, label) as rank,
    examples.* exclude (text_hash, split),
    suggested,
    label_probability,
    suggested_probability,
    suggested_probability >= 0.5 and label_probability < 0.1 as probably_wrong,
    split
from $examples examples join $doubts using (text_hash, label)
order by rank
