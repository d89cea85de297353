"""The Latent SDE of Li et al. (2020), its objective and its gradient, as calls of kernels.

    context       c = linear(GRU(x), run backwards in time)
    first state   z[0] ~ N(linear(c[0])), against a learnt Gaussian prior
    posterior     dz = f(z, c) dt + g(z) dW
    prior         dz = h(z) dt + g(z) dW
    objective     sum(precision * (linear(z) - x)^2) / 2 + kl_weight * KL(posterior || prior)

Only the two recurrences are sequential. All else is a product or a formula over every frame at
once, the gradients of the recurrences' weights included.
"""

from functools import lru_cache, partial

from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.layout import ModelShape, SdeLayout
from dynacomp.reconstruction.engine.program import LinearLayer, Matrix, Program
from dynacomp.reconstruction.engine.training import (
    TrainingPlan,
    compute_schedule,
    record_adam_update,
    record_layer_gradient,
)


@lru_cache(maxsize=16)
def record_plan(shape: ModelShape, alignment: int) -> TrainingPlan:
    """Record the training, encoding and evaluation programs for `shape`."""
    layout = SdeLayout(shape, alignment)
    training = Program()
    encoding = Program()
    evaluation = Program()
    for record_stage in (record_encoder, record_sampling, record_gradient, record_adam_update):
        record_stage(training, layout)
    record_encoder(encoding, layout)
    record_sampling(evaluation, layout)
    record_scoring(evaluation, layout)
    schedule = partial(compute_schedule, latent_dim=shape.latent)
    return TrainingPlan(layout, training, encoding, evaluation, schedule, has_brownian_noise=True)


def record_encoder(program: Program, layout: SdeLayout) -> None:
    """Record the map from frames to the context and the initial state's posterior."""
    weights = layout.weights
    program.matmul(layout.gru_inputs, layout.observed, *weights.gru_input)
    program.gru_forward(layout.states, layout.gru_gates, layout.gru_inputs, weights.gru_state)
    program.matmul(layout.context, layout.states[:-1], *weights.context)
    program.matmul(layout.initial, layout.context[:1], *weights.initial)


def record_sampling(program: Program, layout: SdeLayout) -> None:
    """Record sampling a posterior path, the prior drift along it, and its decoding."""
    weights, latent = layout.weights, layout.shape.latent
    first_layer, second_layer, last_layer = weights.posterior
    program.apply(
        formulas.sample_gaussian,
        [*layout.split_mean_and_log_std(layout.initial), layout.step_inputs.noise[:1]],
        layout.z[:1],
    )
    # Each step is conditioned on the context of the frame that it ends at.
    program.matmul(
        layout.posterior.first, layout.context[1:], first_layer.weight[latent:], first_layer.bias
    )
    program.sde_forward(
        _get_path_operands(layout),
        layout.posterior,
        (first_layer.weight[:latent], second_layer, last_layer),
        weights.diffusion,
    )
    program.matmul(layout.prior.first, layout.z[:-1], *weights.prior[0])
    program.softplus(layout.prior.first)
    program.matmul(layout.prior.second, layout.prior.first, *weights.prior[1])
    program.softplus(layout.prior.second)
    program.matmul(layout.prior.drift, layout.prior.second, *weights.prior[2])
    program.matmul(layout.decoded, layout.z, *weights.decoder)


def record_scoring(program: Program, layout: SdeLayout) -> None:
    """Record adding the sampled path's residuals and KL to the running totals."""
    residuals = layout.total_residual, layout.total_square
    program.apply(formulas.add_residual, [*residuals, layout.decoded, layout.observed], *residuals)
    program.apply(
        formulas.add_gaussian_kl,
        [layout.total_kl[:1], *_get_gaussian_operands(layout)],
        layout.total_kl[:1],
    )
    program.apply(
        formulas.add_path_kl,
        [layout.total_kl[1:], *_get_path_kl_operands(layout)],
        layout.total_kl[1:],
    )


def record_gradient(program: Program, layout: SdeLayout) -> None:
    """Record backpropagation into `d_weights`: the sampling, then the encoder, in reverse."""
    weights, d_weights = layout.weights, layout.d_weights
    d_decoded = layout.decoded
    program.apply(
        formulas.nll_backward, [layout.decoded, layout.observed, layout.precision], d_decoded
    )
    record_layer_gradient(program, layout, d_weights.decoder, layout.z, d_decoded)
    program.matmul(layout.d_z, d_decoded, weights.decoder.weight.T)
    d_path_kl = layout.d_posterior.drift, layout.d_prior.drift, layout.d_g
    program.apply(
        formulas.path_kl_backward,
        [*_get_path_kl_operands(layout), layout.step_inputs.kl_weight],
        *d_path_kl,
    )
    _record_prior_backward(program, layout)
    _record_posterior_backward(program, layout)
    _record_initial_state_backward(program, layout)
    _record_encoder_backward(program, layout)


def _record_prior_backward(program: Program, layout: SdeLayout) -> None:
    """Backpropagate the prior drift. For y = x W + b: d_W = x.T d_y and d_x = d_y W.T."""
    inputs, d_outputs = (layout.z[:-1], layout.prior.first, layout.prior.second), layout.d_prior
    for i in (2, 1):
        record_layer_gradient(program, layout, layout.d_weights.prior[i], inputs[i], d_outputs[i])
        program.matmul(d_outputs[i - 1], d_outputs[i], layout.weights.prior[i].weight.T)
        program.apply(formulas.softplus_backward, [d_outputs[i - 1], inputs[i]], d_outputs[i - 1])
    record_layer_gradient(program, layout, layout.d_weights.prior[0], inputs[0], d_outputs[0])
    program.matmul(layout.d_z[:-1], d_outputs[0], layout.weights.prior[0].weight.T, layout.d_z[:-1])


def _record_posterior_backward(program: Program, layout: SdeLayout) -> None:
    """Backpropagate the Euler-Maruyama scan, then sum its weight gradients over all frames."""
    latent, activations, d_activations = layout.shape.latent, layout.posterior, layout.d_posterior
    first_layer, second_layer, last_layer = layout.weights.posterior
    d_first, d_second, d_last = layout.d_weights.posterior
    weights_t = first_layer.weight[:latent].T, second_layer.weight.T, last_layer.weight.T
    diffusions = layout.weights.diffusion, layout.d_weights.diffusion
    program.sde_backward(
        _get_path_operands(layout),
        (layout.d_z, layout.d_g),
        (activations, d_activations),
        weights_t,
        diffusions,
    )
    record_layer_gradient(program, layout, d_last, activations.second, d_activations.drift)
    record_layer_gradient(program, layout, d_second, activations.first, d_activations.second)
    program.matmul(d_first.weight[:latent], layout.z[:-1].T, d_activations.first)
    d_context_layer = LinearLayer(d_first.weight[latent:], d_first.bias)
    record_layer_gradient(program, layout, d_context_layer, layout.context[1:], d_activations.first)
    program.matmul(layout.d_context[1:], d_activations.first, first_layer.weight[latent:].T)


def _record_initial_state_backward(program: Program, layout: SdeLayout) -> None:
    """Backpropagate z[0] = mean + std * noise and its KL term into the first frame's context."""
    d_weights = layout.d_weights
    inputs = [
        layout.d_z[:1],
        layout.step_inputs.noise[:1],
        *_get_gaussian_operands(layout),
        layout.step_inputs.kl_weight,
    ]
    d_gaussians = (
        *layout.split_mean_and_log_std(layout.d_initial),
        d_weights.prior_mean,
        d_weights.prior_log_std,
    )
    program.apply(formulas.sample_gaussian_backward, inputs, *d_gaussians)
    record_layer_gradient(program, layout, d_weights.initial, layout.context[:1], layout.d_initial)
    program.matmul(layout.d_context[:1], layout.d_initial, layout.weights.initial.weight.T)


def _record_encoder_backward(program: Program, layout: SdeLayout) -> None:
    """Backpropagate the context through the GRU, reusing its forward buffers for gradients."""
    weights, d_weights = layout.weights, layout.d_weights
    d_inputs = layout.gru_inputs
    d_recurrent = layout.gru_gates.select_columns(0, layout.gru_inputs.cols)
    record_layer_gradient(program, layout, d_weights.context, layout.states[:-1], layout.d_context)
    program.matmul(layout.d_states, layout.d_context, weights.context.weight.T)
    program.gru_backward(
        layout.d_states, layout.gru_gates, d_inputs, layout.states, weights.gru_state.weight.T
    )
    record_layer_gradient(program, layout, d_weights.gru_state, layout.states[1:], d_recurrent)
    record_layer_gradient(program, layout, d_weights.gru_input, layout.observed, d_inputs)


def _get_path_operands(layout: SdeLayout) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    return layout.z, layout.g, layout.step_inputs.noise[1:], layout.dt


def _get_gaussian_operands(layout: SdeLayout) -> list[Matrix]:
    return [
        *layout.split_mean_and_log_std(layout.initial),
        layout.weights.prior_mean,
        layout.weights.prior_log_std,
    ]


def _get_path_kl_operands(layout: SdeLayout) -> list[Matrix]:
    return [layout.posterior.drift, layout.prior.drift, layout.g, layout.dt]
