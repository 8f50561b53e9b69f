name: news_language
task: pretrain
model: distilbert/distilbert-base-uncased  # or, from scratch: {layers: 4, width: 256, heads: 4}
max_length: 128
masking: {whole_words: true, max_per_sequence: 20}

sources:
  news: {path: "${TEXTMILL_DATA}/ag_news/test.csv", columns: [class, title, body]}
  gaps: gaps.txt

train:
  from: select title || chr(10) || replace(body, '\', ' ') as text from news
  split: {validation: 0.02, test: 0.05}
  steps: 100
  batch_size: 16
  snapshot_every: 50

score:
  from: gaps
