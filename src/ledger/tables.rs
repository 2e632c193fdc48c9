//! The tables of `schema/`, for diesel's typed queries.

diesel::table! {
    impex_migration (version) {
        version -> Text,
    }
}

diesel::table! {
    impex_run {
        id -> BigInt,
        pipeline -> Text,
        unit -> Text,
        status -> Text,
        started -> Text,
        report -> Text,
        job -> Text,
        holder -> BigInt,
        history -> Text,
        undoes -> Nullable<BigInt>,
    }
}

diesel::table! {
    impex_commit (run_id, phase, first_record) {
        run_id -> BigInt,
        phase -> Text,
        first_record -> BigInt,
        counts -> Text,
        records -> Binary,
    }
}

diesel::table! {
    impex_journal {
        id -> BigInt,
        run_id -> BigInt,
        page -> Binary,
    }
}

diesel::table! {
    impex_holder (token) {
        token -> BigInt,
        holder -> Text,
        is_cancelled -> Bool,
    }
}

diesel::table! {
    impex_problem (run_id, record, position) {
        run_id -> BigInt,
        record -> BigInt,
        position -> BigInt,
        file -> BigInt,
        byte_offset -> BigInt,
        line -> BigInt,
        level -> Text,
        table_name -> Text,
        record_key -> Text,
        field -> Text,
        value -> Text,
        code -> Text,
        reason -> Text,
    }
}

diesel::table! {
    impex_deletion (run_id, key_hash, record) {
        run_id -> BigInt,
        key_hash -> BigInt,
        record -> BigInt,
    }
}

diesel::table! {
    impex_pointer (holder, holder_columns, target) {
        holder -> Text,
        holder_columns -> Text,
        target -> Text,
        target_columns -> Text,
        kind -> Text,
    }
}
