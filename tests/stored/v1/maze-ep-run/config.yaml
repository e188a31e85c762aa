version: 1
preset: robot
sim: 2d
controller: rcc
task: maze
world: two-routes
learner: ep
generations: 2
population: 8
steps: 1000
seed: 0
calibration: null
from: null
reward: null
conditions:
  sensors: khepera1
  sensor_noise: true
  noise_spread: 0.0
  wheel_base_mm: 53.0
  move_noise: 0.0
  turn_noise: 0.0
  contact: stick
  latency_steps: 1.0
  motor_lag_s: 0.03
  wheel_mismatch: 0.02
  gap_error_mm: 0.0
  gap_bias_mm: [0.0, 0.0]
  bearing_error_deg: 0.0
  bearing_shift: 0.0
  body_growth_mm: 0.0
search: {objective: coverage, bump_penalty: 0.02, stray_penalty: 2.0, starts: 2, trial_steps: 400, race_starts: 6,
  race_share: 0.15, elites: 2, crossover_share: 0.1, tournament: 8, inherit: true, islands: 16, early_share: 0.5,
  near_starts: 0.5, new_units: 3, finalists: 32, final_starts: 256}
gnp:
  judgment_nodes: 40
  processing_nodes: 10
  learning: {enabled: true, alpha: 0.1, gamma: 0.9, beta_mu: 0.001, beta_sigma: 0.0001, sigma_floor: 0.001}
  weight_range: 10.0
  sigma_share: 0.005
  crossover_rate: 0.1
  mutation_rate: 0.001
  prune_rate: 0.5
  split_rate: 0.15
  branch_rate: 0.25
  aimed_redraws: 0.3
  aimed_nudges: 0.7
  nudge_share: 0.08
network: {hidden_units: 1, alpha: 1.0, weight_size: 1.0, mutation_rate: 0.1, mutation_size: 0.5, crossover_rate: 0.3}
maze: {start: null, goal: null, cell_mm: 105.0, max_units: 256, evaluation: experience, candidates: feed-outputs,
  phase_generations: 60, fresh_phases: false, alpha: 0.5, delayed_inputs: false, elman_units: 9}
