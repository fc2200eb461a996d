"""Plain transcriptions of the self-scaling learners, as the manual specifies them.

Each class is one player, and is given only that player's observations.
"""

from types import SimpleNamespace

import numpy as np


class Estimator:
    """docs/self-scaling.md. `laws` are power laws by name."""

    def __init__(self, laws, action_counts, discount, *, has_stages=False, suppresses=True):
        self.laws, self.discount = laws, discount
        self.has_stages, self.suppresses = has_stages, suppresses
        self.level, self.is_level_fixed = 0.0, False
        self.step_count, self.stop_sum = 0, 0.0
        self.window, self.window_count, self.recent_return = [], 0, 0.0
        self.epoch_count, self.error_bound, self.typical_range = 0, np.inf, np.inf
        self.peak_range = self.peak_spread = 0.0
        self.stage_step = 0
        self.states = [SimpleNamespace(policy=np.full(n, 1 / n)) for n in action_counts]
        for state in self.states:
            self.reset_estimates(state, 0.0)
            self.initialize_state(state)

    def reset_estimates(self, state, baseline):
        state.advantages = np.zeros(len(state.policy))
        state.is_sampled = np.zeros(len(state.policy), bool)
        state.baseline, state.stage_value, state.noise = baseline, 0.0, 0.0
        state.visit_count, state.next_refresh, state.outlier_count = 0, 1, 0
        state.is_stale = False

    def get_constant(self, name):
        return self.laws[name].reference_value

    def get_value(self, state):
        if state.is_stale:
            return 0.0
        return state.stage_value if self.has_stages else state.baseline

    def finish_stage(self):
        self.stage_step = 0
        for state in self.states:
            state.stage_value = state.baseline

    def evaluate_law(self, name, state, offset):
        ratios = (state.visit_count + offset) / 1e4, len(state.policy) / 5, self.horizon / 10
        value, *exponents = self.laws[name]
        return value * np.prod(np.power(ratios, exponents))

    @property
    def horizon(self):
        return (self.step_count + 10) / (self.stop_sum + 1)

    def update_level(self, error, stop, is_repeat):
        is_first_episode = stop == 1 and self.stop_sum < 2
        self.step_count += 1
        self.stop_sum += stop
        if self.is_level_fixed or stop < 1e-6:
            return error
        if is_first_episode or (self.step_count == 1 and not self.epoch_count):
            self.level += error / stop
            self.is_level_fixed = is_first_episode
            return 0.0
        if is_repeat:
            self.level += error / (self.stop_sum / self.get_constant("level_gain") + 10 * stop)
        return error

    def finish_window(self):
        rewards, stops = np.transpose(self.window)
        self.window = []
        self.window_count += 1 if self.stage_step <= 16384 else 64
        if stops.mean() >= 1e-6:
            self.recent_return = rewards.sum() / stops.sum()
        reward_range = np.ptp(rewards - (stops == 1) * self.discount * self.recent_return)
        if reward_range <= 1e-12 * abs(self.recent_return):
            return
        self.typical_range = min(self.typical_range, reward_range)
        self.peak_range = max(self.peak_range, reward_range)
        outlier = min(self.peak_range, self.peak_spread)
        is_recurring = outlier >= self.error_bound and self.epoch_count >= 3
        if is_recurring or outlier <= max(16, 2 * self.window_count) * reward_range:
            return
        self.epoch_count += 1
        self.error_bound = np.sqrt(outlier * reward_range)
        self.level = self.recent_return if self.discount else 0.0
        self.step_count = self.stop_sum = self.peak_range = self.peak_spread = 0
        for state in self.states:
            state.is_stale = True

    def is_outlier(self, state, error):
        is_early = self.step_count < 256 * len(self.states)
        return (
            abs(error) > self.error_bound
            and state.visit_count < 64 * len(state.policy)
            and (is_early or state.outlier_count < 2)
        )

    def update(self, state, action, reward, successor, is_terminated):
        if len(self.window) == 256:
            self.finish_window()
        continuation = 0.0 if is_terminated else self.discount
        target = reward - (1 - continuation) * self.level + continuation * self.get_value(successor)
        if state.is_stale:
            self.reset_estimates(state, 0.0 if self.discount else self.recent_return)
        error = target - state.baseline - state.advantages[action]
        if self.is_outlier(state, error):
            state.advantages[action] += min(error, 0)
            state.outlier_count += 1
            state.next_refresh = state.visit_count + 1
            error, reward = 0.0, (1 - continuation) * self.recent_return
        if self.stage_step < 16384 or self.stage_step % 16384 < 256:
            self.window.append((reward, 1 - continuation))
        self.stage_step += 1
        if self.discount:
            error = self.update_level(error, 1 - continuation, state.is_sampled[action])
        state.visit_count += 1
        if state.visit_count == 1:
            state.baseline += error
            self.update_policy(state, action, 0.0)
        elif not state.is_sampled[action]:
            state.advantages[action] += error
            self.update_policy(state, action, 0.0)
        else:
            stepsize = min(0.5, state.alpha / (len(state.policy) * state.policy[action]))
            state.advantages[action] += stepsize * error
            state.baseline += state.baseline_rate * error
            magnitude = np.sqrt(state.noise_rate) * abs(error)
            growth = magnitude**2 / (2 * state.noise) if magnitude < 2 * state.noise else magnitude
            state.noise = (1 - state.noise_rate / 2) * state.noise + growth
            self.update_policy(state, action, error)
        state.is_sampled[action] = True
        if state.visit_count == state.next_refresh:
            self.refresh(state)

    def update_policy(self, state, action, error):
        """Apply any part of the policy rule that uses the step's `error`."""

    def refresh(self, state):
        best = state.advantages[state.is_sampled].max()
        if state.advantages.max() - best > self.error_bound:
            best = state.advantages.max()
        state.advantages[~state.is_sampled] = best
        regrets = best - state.advantages
        if regrets.any():
            state.noise = min(state.noise, 1e5 * regrets.max())
        ordered = np.sort(regrets)
        ordered[ordered > self.error_bound] = self.typical_range
        spread = max(state.noise, ordered[-1])
        if self.window_count >= 64 and spread > 16 * self.peak_spread:
            self.peak_range = max(self.peak_range, spread)
        self.peak_spread = max(self.peak_spread, spread)
        scale, lower_scale = (
            max(state.noise, self.get_constant("median_weight") * ordered[index])
            for index in (len(regrets) // 2, (len(regrets) - 1) // 2)
        )
        min_unit = 0.02 * min(self.peak_spread, self.typical_range)
        lower_unit = max(lower_scale, min_unit)
        min_scale = 1e-14 * (abs(state.baseline) + abs(self.level) / self.horizon)
        greediness = self.get_constant("greediness")
        if scale <= min_scale:
            scale = lower_unit = ordered[-1] if ordered[-1] > min_scale else None
            greediness = 1
        weights = np.ones(len(regrets))
        if scale and self.suppresses:
            weights, lower_weights = (
                1 / (1 + (regrets / unit / self.get_constant("suppression_threshold")) ** 2)
                for unit in (max(scale, min_unit), lower_unit)
            )
            weights = np.minimum(weights, np.maximum(lower_weights, np.sqrt(state.policy)))
        state.policy = np.minimum(state.policy, weights**2)
        state.policy /= state.policy.sum()
        center = best - (1 - greediness) * (state.policy @ regrets)
        state.baseline += center
        state.advantages -= center
        offset = self.get_constant("offset")
        state.alpha = self.evaluate_law("alpha", state, offset)
        state.baseline_rate = min(0.5, self.evaluate_law("baseline_rate", state, offset))
        noise_rate = self.evaluate_law("noise_rate", state, offset)
        state.noise_rate = min(0.5, max(noise_rate, 1 / state.visit_count))
        state.next_refresh += 4 + state.visit_count // 16
        self.refresh_policy(
            state, scale, weights, self.evaluate_law("policy_offset", state, offset)
        )

    def get_estimates(self):
        return {
            "q": [
                self.level + (not state.is_stale) * (state.baseline + state.advantages)
                for state in self.states
            ],
            "v": [self.level + self.get_value(state) for state in self.states],
            "visits": [state.visit_count for state in self.states],
        }


class AnchoredResponse(Estimator):
    """The default rule of docs/algorithms/sbr.md."""

    temperature, normalize_q = 0.0, False

    def initialize_state(self, state):
        state.anchor, state.prior = state.policy.copy(), state.policy.copy()
        state.exploration = np.zeros(len(state.policy))
        state.beta, state.temperature = 0.0, np.inf

    def get_sampling_policy(self, state):
        # The kernel's exponential saturates, which can show just after a large outlier.
        exponents = np.clip(state.advantages / state.temperature / np.log(2), -700, 700)
        target = state.prior * np.exp2(exponents)
        target *= (1 - state.exploration.sum()) / target.sum()
        state.policy = state.policy + state.beta * (target + state.exploration - state.policy)
        return state.policy

    def refresh_policy(self, state, scale, weights, offset):
        state.beta = min(0.5, self.evaluate_law("beta", state, offset))
        exploration = min(1, self.evaluate_law("exploration", state, offset))
        state.exploration = exploration * weights / len(weights)
        interval = (state.next_refresh - state.visit_count) / (state.visit_count + offset)
        anchor_rate = min(1, self.get_constant("anchor_rate") * interval)
        state.anchor += anchor_rate * (state.policy - state.anchor)
        q = self.level + state.baseline + state.advantages
        min_temperature = self.temperature * (np.linalg.norm(q) if self.normalize_q else 1)
        temperature = (scale or 1) * self.evaluate_law("temperature", state, offset)
        temperature = max(temperature, min_temperature)
        state.temperature = temperature if scale else np.inf
        prior = state.policy + self.get_constant("anchor_weight") * (state.anchor - state.policy)
        state.prior = (prior + state.exploration) ** (1 - min_temperature / temperature)

    def get_policy(self):
        return [state.policy for state in self.states]


class BanditMirror(Estimator):
    """docs/algorithms/bandit_mirror.md. The laws in `absolute_names` are in payoff units."""

    absolute_names = ()

    def initialize_state(self, state):
        offset = self.evaluate_law("policy_offset", state, 1)
        weight = (offset / 1e4) ** self.get_constant("averaging_power")
        state.play_weights, state.peak_scale = 25 * weight * state.policy, 0.0
        state.eta = state.min_change = state.mixing_rate = state.inflow = state.play_weight = 0.0

    def get_sampling_policy(self, state):
        policy = state.policy / state.policy.sum()
        changes = state.eta * (state.advantages - policy @ state.advantages)
        growth = 1 + np.clip(changes, state.min_change, 0.5)
        state.policy = (1 - state.mixing_rate) * policy * growth + state.inflow
        return policy

    def update_policy(self, state, action, error):
        limit = state.policy[action] / 2
        increment = self.get_constant("error_weight") * state.eta * error
        state.policy[action] += np.clip(increment, -limit, limit)
        state.play_weights[action] += state.play_weight

    def refresh_policy(self, state, scale, weights, offset):
        eta, damping, exploration = (
            self.evaluate_law(name, state, offset)
            * (1 if name in self.absolute_names else (scale or 1) ** power)
            for name, power in [("eta", -1), ("damping", 1), ("exploration", 1)]
        )
        state.eta = eta if scale or "eta" in self.absolute_names else 0.0
        state.min_change = -min(0.5, eta * (scale or 1) * self.get_constant("max_disadvantage"))
        damping_rate = min(0.25, eta * damping) if scale else 0.0
        exploration_rate = min(0.25, eta * exploration)
        state.mixing_rate = damping_rate + exploration_rate
        total = state.play_weights.sum()
        state.play_weights = np.minimum(state.play_weights, weights**2 * total)
        average = state.play_weights / total
        state.inflow = weights * (damping_rate * average + exploration_rate / len(weights))
        if scale:
            peak_scale = max(state.peak_scale, scale)
            state.peak_scale = min(peak_scale, self.get_constant("max_scale_ratio") * scale)
            state.play_weights *= max(state.peak_scale / peak_scale, 0.01)
        ratio = (state.visit_count + offset) / 1e4
        state.play_weight = ratio ** self.get_constant("averaging_power")

    def get_policy(self):
        return [state.play_weights / state.play_weights.sum() for state in self.states]
