name: imdb
task: classify
model: sentence-transformers/all-MiniLM-L6-v2
label: folder
max_length: 128
long_text: windows  # or head_tail, or truncate

sources:
  train: {path: "${TEXTMILL_DATA}/imdb/aclImdb*.tar.gz/aclImdb/train/[pn]*/*.txt", format: documents}
  test: {path: "${TEXTMILL_DATA}/imdb/aclImdb*.tar.gz/aclImdb/test/[pn]*/*.txt", format: documents}

train: {from: train, test: test, epochs: 1}

score:
  from: test
