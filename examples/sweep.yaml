# khepera sweep examples/sweep.yaml
settings:
  preset: paper
  generations: 20
  population: 128
  steps: 400
vary:
  controller: [gnp-ac, gnp]
  search.tournament: [2, 7]
seeds: 3
evaluate:
  starts: 200
  world: l-room
