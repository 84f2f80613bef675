//! Devices and dtypes. This is the only module that calls tch.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use strum::{Display, EnumString, VariantNames};

use crate::{Error, Result};

/// The backend and processor that run a model.
///
/// ```
/// use conceptology_residual::Device;
///
/// assert_eq!("libtorch-cuda:1".parse::<Device>()?, Device::LibtorchCuda(1));
/// assert_eq!(Device::default().to_string(), "cpu");
/// # Ok::<(), conceptology_residual::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// `cpu`: burn's pure-Rust flex backend, which needs no set-up.
    #[default]
    Cpu,
    /// `libtorch`: libtorch on the CPU. Needs the `libtorch` feature, as do those below.
    Libtorch,
    /// `libtorch-cuda:N`: libtorch on an NVIDIA GPU.
    LibtorchCuda(usize),
    /// `libtorch-mps`: libtorch on an Apple GPU.
    LibtorchMps,
    /// `cuda:N`: burn's own backend for NVIDIA GPUs. Needs the `cuda` feature.
    Cuda(usize),
}

/// The dtype of the weights and matmuls. The residual stream, norms, pooling
/// and logits are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = refuse_dtype)]
#[non_exhaustive]
pub enum Dtype {
    /// `f32`.
    #[default]
    F32,
    /// `bf16`, on every device but `cpu`.
    Bf16,
}

impl Device {
    /// The burn device, after checking that it is available and supports `dtype`.
    pub(crate) fn open(self, dtype: Dtype) -> Result<burn::tensor::Device> {
        match (self, dtype) {
            (Self::Cpu, Dtype::F32) => Ok(burn::tensor::Device::flex()),
            (Self::Cpu, Dtype::Bf16) => {
                Err("the cpu device supports only dtype f32; use libtorch for bf16".into())
            }
            (Self::Cuda(index), _) => open_cuda(index),
            _ => self.open_libtorch(),
        }
        .map_err(|reason| Error::DeviceUnavailable { device: self.to_string(), reason })
    }

    pub(crate) fn is_cpu(self) -> bool {
        matches!(self, Self::Cpu | Self::Libtorch)
    }

    /// Runs `body` with one libtorch thread per operation, since rayon provides the parallelism.
    pub(crate) fn run_without_intra_op_threads<T>(self, body: impl FnOnce() -> T) -> T {
        #[cfg(feature = "libtorch")]
        if self == Self::Libtorch {
            static DEFAULT_THREAD_COUNT: LazyLock<i32> = LazyLock::new(tch::get_num_threads);
            let default_thread_count = *DEFAULT_THREAD_COUNT;
            rayon::broadcast(|_| {
                // This call initialises the thread. A later initialisation would reset the limit.
                tch::get_num_threads();
                tch::set_num_threads(1);
            });
            let result = body();
            tch::set_num_threads(default_thread_count);
            return result;
        }
        body()
    }

    #[cfg(feature = "libtorch")]
    #[allow(deprecated, reason = "burn 0.22 deprecates its libtorch backend")]
    fn open_libtorch(self) -> Result<burn::tensor::Device, String> {
        match self {
            Self::LibtorchCuda(index) => match tch::Cuda::device_count() as usize {
                count if index < count => Ok(burn::tensor::Device::libtorch_cuda(index)),
                count => Err(format!("libtorch detected {count} CUDA devices")),
            },
            Self::LibtorchMps if tch::utils::has_mps() => Ok(burn::tensor::Device::libtorch_mps()),
            Self::LibtorchMps => Err("libtorch detected no Apple GPU".into()),
            _ => Ok(burn::tensor::Device::libtorch()),
        }
    }

    #[cfg(not(feature = "libtorch"))]
    fn open_libtorch(self) -> Result<burn::tensor::Device, String> {
        Err("this build lacks the `libtorch` feature".into())
    }
}

#[cfg(feature = "cuda")]
fn open_cuda(index: usize) -> Result<burn::tensor::Device, String> {
    match burn::tensor::Device::enumerate(burn::tensor::DeviceType::Cuda).len() {
        count if index < count => Ok(burn::tensor::Device::cuda(index)),
        count => Err(format!("burn detected {count} CUDA devices")),
    }
}

#[cfg(not(feature = "cuda"))]
fn open_cuda(_: usize) -> Result<burn::tensor::Device, String> {
    Err("this build lacks the `cuda` feature".into())
}

impl Dtype {
    pub(crate) fn to_burn(self) -> burn::tensor::DType {
        match self {
            Self::F32 => burn::tensor::DType::F32,
            Self::Bf16 => burn::tensor::DType::BF16,
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.split_once(':').map_or((name, None), |(kind, index)| (kind, Some(index.parse())))
        {
            ("cpu", None) => Ok(Self::Cpu),
            ("libtorch", None) => Ok(Self::Libtorch),
            ("libtorch-mps", None) => Ok(Self::LibtorchMps),
            ("libtorch-cuda", Some(Ok(index))) => Ok(Self::LibtorchCuda(index)),
            ("cuda", Some(Ok(index))) => Ok(Self::Cuda(index)),
            _ => Err(Error::UnknownName {
                what: "device",
                found: name.into(),
                expected: "cpu, libtorch, libtorch-cuda:N, libtorch-mps or cuda:N",
            }),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Libtorch => f.write_str("libtorch"),
            Self::LibtorchCuda(index) => write!(f, "libtorch-cuda:{index}"),
            Self::LibtorchMps => f.write_str("libtorch-mps"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
        }
    }
}

fn refuse_dtype(name: &str) -> Error {
    static CHOICES: LazyLock<String> = LazyLock::new(|| Dtype::VARIANTS.join(" or "));
    Error::unknown_name("dtype", name, &CHOICES)
}
