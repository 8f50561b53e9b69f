select distinct on (queue.review_rank) queue.review_rank, predictions.* exclude (_entry_hash)
from $queue queue join ($predictions) predictions using (_entry_hash)
order by queue.review_rank
