//! Every rule, against a plain loop.

use conceptology_steering::burn::tensor::{DType, Device, Tensor, TensorData};
use conceptology_steering::faer::{Row, row};
use conceptology_steering::{Injection, Positions, Result, Rule, SteeringVector};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{assert_error_contains, build_proptest_config};

fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec_as().unwrap()
}

fn compute_reference(rule: Rule, h: Row<f64>, v: &Row<f64>, alpha: f64) -> Row<f64> {
    let unit = v * v.norm_l2().recip();
    let moved = &h + &unit * (alpha * h.norm_l2());
    match rule {
        Rule::Add => h + v * alpha,
        Rule::KeepNorm => &moved * (h.norm_l2() / moved.norm_l2()),
        Rule::Ablate => &h - &unit * (alpha * (&h * unit.transpose())),
        _ => moved,
    }
}

proptest! {
    #![proptest_config(build_proptest_config(200))]

    #[test]
    fn injection_equals_a_plain_loop(
        stream in prop::collection::vec(-50.0..50.0_f32, 30),
        direction in prop::array::uniform5(-9.0..9.0_f64),
        alpha in -2.0..2.0_f64,
        rule in select(&["relative", "add", "keep-norm", "ablate"][..]),
    ) {
        let (device, direction, rule) = (Device::flex(), Row::from_fn(5, |j| direction[j]), rule.parse()?);
        let (vector, tensor) = (SteeringVector::new(direction.clone())?, Tensor::<3>::from_data(TensorData::new(stream.clone(), [2, 3, 5]), &device));
        prop_assert_eq!(&values(vector.injection(0.0, &device)?.rule(rule).apply(tensor.clone())?), &stream);

        let steered = values(vector.injection(alpha, &device)?.rule(rule).apply(tensor)?);
        for (before, after) in stream.chunks(5).zip(steered.chunks(5)) {
            let [before, after] = [before, after].map(|row| Row::from_fn(5, |j| f64::from(row[j])));
            prop_assert!((compute_reference(rule, before, &direction, alpha) - after).norm_max() < 1e-4);
        }
    }
}

#[test]
fn only_the_chosen_positions_are_steered() -> Result<()> {
    let (device, tokens) = (Device::flex(), [(0, -1), (0, 0), (0, 1), (0, 2)]);
    let injection = SteeringVector::new(row![1.0])?.injection(1.0, &device)?.rule(Rule::Add);
    for (name, expected) in [
        ("all", [1.0; 4]),
        ("prompt", [1.0, 1.0, 0.0, 0.0]),
        ("generated", [0.0, 1.0, 1.0, 1.0]),
        ("first:2", [0.0, 1.0, 1.0, 0.0]),
    ] {
        assert_eq!(
            values(
                injection
                    .clone()
                    .positions(name.parse()?)
                    .apply_at(Tensor::zeros([4, 1], &device), &tokens)?
            ),
            expected
        );
    }
    Ok(())
}

#[test]
fn a_sweep_gives_each_text_its_condition_where_the_gate_is_open() -> Result<()> {
    let (device, [a, b]) =
        (Device::flex(), [row![1.0, 0.0], row![0.0, 2.0]].map(SteeringVector::new));
    let sweep = Injection::sweep(&[(&a?, 1.0), (&b?, -1.0)], 2, &device)?
        .rule(Rule::Add)
        .gated(row![1.0, 0.0].as_ref(), -0.5)?;
    let stream = Tensor::<2>::from_data([[1.0, 0.0], [1.0, 0.0], [0.0, 0.0]], &device);
    assert_eq!(
        values(sweep.apply_at(stream.clone(), &[(2, 0), (1, 0), (3, 0)])?),
        [1.0, -2.0, 2.0, 0.0, 0.0, 0.0]
    );
    assert_error_contains(sweep.apply_at(stream.clone(), &[(4, 0); 3]), "beyond the sweep");
    assert_error_contains(sweep.apply(stream), "needs apply_at");
    Ok(())
}

#[test]
fn a_norm_whose_square_overflows_f16_is_still_right() -> Result<()> {
    let device = Device::flex();
    let stream = Tensor::<2>::from_data([[300.0, 400.0]], (&device, DType::F16));
    let steered = SteeringVector::new(row![1.0, 0.0])?.injection(0.5, &device)?.apply(stream)?;
    assert_eq!((steered.dtype(), values(steered)), (DType::F16, vec![550.0, 400.0]));
    Ok(())
}

#[test]
fn errors_name_their_cause() -> Result<()> {
    let (device, vector) = (Device::flex(), SteeringVector::new(row![1.0, 2.0])?);
    assert_error_contains(vector.injection(f64::NAN, &device), "the strength");
    assert_error_contains(
        vector.injection(1.0, &device)?.apply(Tensor::<2>::zeros([1, 3], &device)),
        "has width 2, but width 3",
    );
    assert_error_contains("last".parse::<Positions>(), "expected all or prompt");
    Ok(())
}
