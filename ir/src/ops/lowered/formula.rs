//! Elementwise arithmetic as data. As an attribute it is a list of strings, such as `["Add(_, $3)", "Clip(_, 0, 6)"]`.

use std::fmt;

use smallvec::SmallVec;

use crate::ops::prelude::*;

macro_rules! functions {
    ($($values:literal + $parameters:literal: $($name:ident)+;)+) => {
        /// What a [`Step`] computes. Its parameters follow its values, and are those of the operator of that name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "the variants are named after operators")]
        pub enum Function { $($($name,)+)+ }

        impl Function {
            /// How many values it takes, and how many constant parameters.
            pub fn arity(self) -> (usize, usize) {
                match self { $($(Self::$name)|+ => ($values, $parameters),)+ }
            }

            fn named(name: &str) -> Option<Self> {
                match name { $($(stringify!($name) => Some(Self::$name),)+)+ _ => None }
            }
        }
    };
}

functions! {
    1 + 0: Relu Sigmoid Tanh HardSwish Gelu GeluTanh Erf Exp Log Sqrt Reciprocal Neg Abs Square Floor Ceil Round Softplus Mish Sin Cos;
    1 + 1: LeakyRelu Swish Elu;
    1 + 2: Clip HardSigmoid;
    2 + 0: Add Sub Mul Div Max Min PRelu;
}

/// What a [`Step`] reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    /// `_`: in an epilogue, the value so far.
    Running,
    /// `$k`: an input of the node.
    Input(usize),
    /// `#k`: in a chain, the result of an earlier step.
    Step(usize),
    /// A number.
    Constant(f32),
}

/// One operation of a [`Formula`].
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The operation.
    pub function: Function,
    /// Its values, then its parameters.
    pub arguments: SmallVec<[Argument; 3]>,
}

/// Steps that are computed in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Formula(pub Vec<Step>);

impl Formula {
    /// Checks each step's arity, and that it `may_read` its values from its position.
    pub(super) fn check(&self, may_read: impl Fn(Argument, usize) -> bool) -> Result<()> {
        for (position, step) in self.0.iter().enumerate() {
            let (values, parameters) = step.function.arity();
            let is_valid = step.arguments.len() == values + parameters
                && step.arguments[..values].iter().all(|&argument| may_read(argument, position))
                && step.arguments[values..].iter().all(|argument| matches!(argument, Argument::Constant(_)));
            ensure!(is_valid, Model, "step {position}, {step}, has the wrong arguments");
        }
        Ok(())
    }
}

impl Step {
    /// A function of these values and parameters.
    pub fn new(function: Function, arguments: impl IntoIterator<Item = Argument>) -> Self {
        Self { function, arguments: arguments.into_iter().collect() }
    }

    /// The least and the greatest result, if all that the step does is clip.
    pub fn bounds(&self) -> Option<[f32; 2]> {
        match (self.function, &self.arguments[..]) {
            (Function::Relu, _) => Some([0.0, f32::INFINITY]),
            (Function::Clip, &[_, Argument::Constant(min), Argument::Constant(max)]) => Some([min, max]),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (name, arguments) = text.strip_suffix(')')?.split_once('(')?;
        let argument = |text: &str| match text.split_at_checked(1)? {
            ("_", "") => Some(Argument::Running),
            ("$", index) => index.parse().ok().map(Argument::Input),
            ("#", index) => index.parse().ok().map(Argument::Step),
            _ => text.parse().ok().map(Argument::Constant),
        };
        let arguments = arguments.split(',').map(str::trim).map(argument).collect::<Option<_>>()?;
        Some(Self { function: Function::named(name)?, arguments })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |argument: &Argument| match argument {
            Argument::Running => "_".to_owned(),
            Argument::Input(index) => format!("${index}"),
            Argument::Step(index) => format!("#{index}"),
            Argument::Constant(value) => format!("{value:?}"),
        };
        write!(f, "{:?}({})", self.function, self.arguments.iter().map(text).collect::<Vec<_>>().join(", "))
    }
}

impl Field for Formula {
    fn take(name: &str, attributes: &mut Attributes) -> Result<Option<Self>> {
        let step = |text: &String| {
            Step::parse(text).ok_or_else(|| error!(Model, "{text:?} in `{name}` is not a step"))
        };
        Vec::<String>::take(name, attributes)?
            .map(|texts| texts.iter().map(step).collect::<Result<_>>().map(Self))
            .transpose()
    }

    fn put(&self, name: &str, attributes: &mut Attributes) {
        self.0.iter().map(Step::to_string).collect::<Vec<_>>().put(name, attributes);
    }
}
