"""What only older stored files need. It gives their exact answers in the simplest way, and need not be fast."""
