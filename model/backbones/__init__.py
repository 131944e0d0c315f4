"""Backbones: blocks of tokens in, tapped hidden states out."""
