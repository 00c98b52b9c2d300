//! The tensor instructions, tensor maps and clusters, against models on the host.

mod bytes;
mod clusters;
mod descriptor;
mod fragments;
mod kernel;
mod matrix;
mod mma;
mod scaled;
mod sparse;
mod tcgen05;
mod tensor_maps;
mod wgmma;
mod wmma;
