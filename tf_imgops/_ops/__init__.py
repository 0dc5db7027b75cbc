"""One folder per operator, each with the same files.

api.py       the public function: arguments, and the choice between the two forms
geometry.py  its options, and its size rules for ints and tensors alike
gradient.py  the gradients of its native ops
portable.py  the same operator in stock TensorFlow ops
"""
