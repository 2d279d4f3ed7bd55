//! The provider trait and the clouds' clients.
