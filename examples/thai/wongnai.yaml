name: wongnai
task: classify  # or regress, for a number of stars with decimals
model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
# To use BERT-th, name its folder as `model`, and give it its tokenizer:
# tokenizer:
#   sentencepiece: ${TEXTMILL_DATA}/bpemb_th/th.wiki.bpe.op25000.model
#   vocabulary: ${TEXTMILL_DATA}/bpemb_th/th.wiki.bpe.op25000.vocab
#   splitting: bert-th
text: review
label: stars
max_length: 256
long_text: head_tail

sources:
  # The original has semicolons, and this copy commas. Either is found.
  reviews: {path: "${TEXTMILL_DATA}/wongnai/comma_resaved/w_review_train.csv", columns: [review, stars]}

train:
  from: reviews
  class_weights: balanced

score:
  from: reviews
