//! A function's stack, from its environment.

use crate::{Aws, NoRegion};
use fleet::ports::Access;

/// What a function says when the `sam local` guard has held it back.
pub const READ_ONLY_NOTE: &str =
    "nothing was changed: under sam local against real AWS, set PENSTOCK_APPLY=1 to apply";

/// The stack that a function serves.
#[derive(Debug)]
pub struct Stack {
    /// Its name, which is the value of its fleets' `penstock:stack` tag.
    pub name: String,
    /// Its region and table.
    pub aws: Aws,
    /// Whether the function may change anything.
    pub access: Access,
}

/// Why a function cannot reach its stack.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SetupError {
    /// A variable is missing or empty.
    #[error("{variable} is not set: set it to {expected}")]
    Unset {
        /// The variable.
        variable: &'static str,
        /// What it takes.
        expected: &'static str,
    },
    /// There is no region.
    #[error(transparent)]
    Region(#[from] NoRegion),
}

impl Stack {
    /// Reads the environment, and builds the clients.
    ///
    /// # Errors
    /// Names the variable that is missing.
    pub async fn from_env() -> Result<Self, SetupError> {
        let read = |variable: &str| std::env::var(variable).ok().filter(|text| !text.is_empty());
        let required =
            |variable, expected| read(variable).ok_or(SetupError::Unset { variable, expected });
        let name = required("PENSTOCK_STACK", "the stack's name")?;
        let table = required("PENSTOCK_TABLE", "the name of the stack's table")?;
        Ok(Self {
            name,
            aws: Aws::new(&aws_config::load_from_env().await, table)?,
            access: access(read),
        })
    }
}

/// `sam local` passes on the developer's own credentials, and a sample must not resize production.
fn access(read: impl Fn(&str) -> Option<String>) -> Access {
    let is = |variable, value: &str| read(variable).is_some_and(|text| text == value);
    if is("AWS_SAM_LOCAL", "true")
        && read("AWS_ENDPOINT_URL").is_none()
        && !is("PENSTOCK_APPLY", "1")
    {
        Access::ReadOnly
    } else {
        Access::Apply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sam_local_against_real_aws_is_held_back() {
        let local = ("AWS_SAM_LOCAL", "true");
        for (variables, expected) in [
            (vec![], Access::Apply),
            (vec![local], Access::ReadOnly),
            (vec![local, ("PENSTOCK_APPLY", "0")], Access::ReadOnly),
            (vec![local, ("PENSTOCK_APPLY", "1")], Access::Apply),
            (
                vec![local, ("AWS_ENDPOINT_URL", "http://127.0.0.1:1")],
                Access::Apply,
            ),
        ] {
            let read =
                |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.to_owned());
            assert_eq!(access(read), expected, "{variables:?}");
        }
    }
}
