"""Trains a head and a LoRA adapter, and writes them as a model folder."""
