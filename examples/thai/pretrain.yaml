name: thai_language
task: pretrain
model: {layers: 2, width: 128, heads: 2}
max_length: 64
prepare: [lowercase, thai_words]
tokenizer: {train: sentencepiece, size: 6000}

sources:
  news: {path: "${TEXTMILL_DATA}/thaigov", format: documents}
  posts: ${TEXTMILL_DATA}/wisesight/data.zip/data/train.jsonl
  # wiki: {path: text/*/wiki_*, format: wikiextractor}

train:
  from: select text from news union all select texts from posts
  split: {validation: 0.01, test: 0.02}
  steps: 4000
  learning_rate: 2e-3

score:
  from: select 'วันนี้อาหาร[MASK]มาก' as text
