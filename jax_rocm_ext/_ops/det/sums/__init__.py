"""Weighted sums of products of determinants: all of `logsumdet` but the public function.

A term's *factors* are its weight and its matrix of each block. They are passed as *stacks*, of
shape `[..., K * n, n]`, so that the sum is an operation on matrices. The weights come first, with
n = 1.
"""
