"""GNP, GNP-AC, RCC and Elman controllers, and their JSON file."""
