use super::Registry;

impl Registry {
    /// Every stock component that this build has the feature for.
    pub fn stock() -> Self {
        let mut registry = Self::default();
        crate::drpc::register(&mut registry);
        crate::file::register(&mut registry);
        crate::multilang::register(&mut registry);
        crate::socket::register(&mut registry);
        crate::transforms::register(&mut registry);
        crate::window::register(&mut registry);
        #[cfg(feature = "kafka")]
        crate::kafka::register(&mut registry);
        registry
    }
}
