name: turkish_kaggle
task: classify
model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2  # or dbmdz/distilbert-base-turkish-cased
text: comment
label: liked
pooling: mean  # or cls
max_length: 128

sources:
  reviews: ${TEXTMILL_DATA}/turkish_movies/kaggle_head/turkish_movie_sentiment_dataset.csv

train:
  method: probe
  from: |
    select trim(comment) as comment, avg(point) > 3 as liked
    from reviews
    -- where length(comment) < 500             -- to leave out long reviews
    group by 1
    -- order by md5(trim(comment)) limit 4000  -- to train on a sample
  split: {test: 0.2}

score:
  from: reviews
