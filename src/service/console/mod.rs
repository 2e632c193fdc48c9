pub fn router() -> axum::Router<std::sync::Arc<super::Desk>> { axum::Router::new() }
