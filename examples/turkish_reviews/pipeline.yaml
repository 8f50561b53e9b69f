name: turkish_reviews
task: classify
model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2  # or dbmdz/distilbert-base-turkish-cased
text: yorum
label: liked
pooling: mean  # or cls
max_length: 128

sources:
  reviews: ${TEXTMILL_DATA}/turkish_movies/raw_reviews.csv

train:
  method: probe
  from: |
    select trim(yorum) as yorum, avg(puan) > 3 as liked
    from reviews
    -- where length(yorum) < 500             -- to leave out long reviews
    group by 1
    -- order by md5(trim(yorum)) limit 4000  -- to train on a sample
  split: {test: 0.2}

score:
  from: reviews
