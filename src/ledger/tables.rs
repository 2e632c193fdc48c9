//! The tables of `schema/`, for diesel's typed queries.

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
        #[sql_name = "ticket"]
        idempotency_key -> BigInt,
        fields -> Nullable<Text>,
    }
}

diesel::table! {
    impex_hold (run_id, record) {
        run_id -> BigInt,
        record -> BigInt,
        pipeline -> Text,
        unit -> Text,
        origin -> BigInt,
        status -> Text,
        key_hash -> BigInt,
        values_hash -> BigInt,
        details -> Text,
        footprint -> Binary,
        decided_by -> Nullable<Text>,
        decided_at -> Nullable<Text>,
        decided_in -> Nullable<BigInt>,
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
        written -> Nullable<Text>,
        key_filter -> Nullable<Binary>,
        resumed_by -> Nullable<Text>,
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
    #[sql_name = "impex_pointer"]
    impex_reference (referrer, referrer_columns, target) {
        #[sql_name = "holder"]
        referrer -> Text,
        #[sql_name = "holder_columns"]
        referrer_columns -> Text,
        target -> Text,
        target_columns -> Text,
        kind -> Text,
    }
}

diesel::table! {
    impex_parameter (run_id, name) {
        run_id -> BigInt,
        name -> Text,
        value -> Text,
    }
}

diesel::table! {
    impex_job (run_id) {
        run_id -> BigInt,
        priority -> BigInt,
        claims -> Text,
        is_claimed -> Bool,
        is_cancelled -> Bool,
        crashes -> BigInt,
        commits -> BigInt,
    }
}

diesel::table! {
    impex_chunk (run_id, number) {
        run_id -> BigInt,
        number -> BigInt,
        pass -> Text,
        file -> BigInt,
        holder -> BigInt,
        crashes -> BigInt,
        outcome -> Nullable<Text>,
    }
}

diesel::table! {
    impex_content (run_id, position) {
        run_id -> BigInt,
        position -> BigInt,
        role -> Text,
        name -> Text,
        size -> BigInt,
        file -> BigInt,
    }
}

diesel::table! {
    impex_block (file, number) {
        file -> BigInt,
        number -> BigInt,
        bytes -> Binary,
    }
}

diesel::table! {
    impex_entry (number) {
        number -> BigInt,
        unit -> Text,
        id -> Text,
        pipeline -> Text,
        key -> Text,
        mode -> Text,
        data -> Text,
        sender -> Text,
        received -> Text,
        status -> Text,
        finished -> Nullable<Text>,
        error -> Nullable<Text>,
        #[sql_name = "lane"]
        partition -> BigInt,
        is_blocking -> Bool,
        is_confined -> Bool,
    }
}

diesel::table! {
    impex_entry_archive (number) {
        number -> BigInt,
        unit -> Text,
        id -> Text,
        pipeline -> Text,
        key -> Text,
        mode -> Text,
        data -> Text,
        sender -> Text,
        received -> Text,
        status -> Text,
        finished -> Nullable<Text>,
        error -> Nullable<Text>,
    }
}

diesel::table! {
    impex_outbox (id) {
        id -> BigInt,
        channel -> Text,
        message -> Text,
        attempts -> BigInt,
        due -> BigInt,
    }
}

diesel::table! {
    impex_token (name) {
        name -> Text,
        hash -> Text,
        role -> Text,
        unit -> Nullable<Text>,
        created -> Text,
    }
}

diesel::table! {
    impex_session (hash) {
        hash -> Text,
        token_hash -> Text,
        expires -> BigInt,
    }
}

diesel::table! {
    impex_writer (table_name, unit) {
        table_name -> Text,
        unit -> Text,
    }
}

diesel::table! {
    impex_share (table_name) {
        table_name -> Text,
    }
}

diesel::table! {
    impex_stream (run_id, page_id, table_name) {
        run_id -> BigInt,
        page_id -> BigInt,
        table_name -> Text,
        is_gap -> Bool,
        relations -> Text,
        epoch -> Nullable<BigInt>,
    }
}

diesel::table! {
    impex_feed (name) {
        name -> Text,
        state -> Text,
    }
}

diesel::table! {
    impex_feed_file (feed, step, name) {
        feed -> Text,
        step -> BigInt,
        name -> BigInt,
        content -> BigInt,
        version -> Nullable<Text>,
    }
}

diesel::table! {
    impex_matching {
        id -> BigInt,
        pipeline -> Text,
        unit -> Text,
        kept -> Text,
        details -> Text,
    }
}

diesel::allow_tables_to_appear_in_same_query!(impex_run, impex_stream);
diesel::allow_tables_to_appear_in_same_query!(impex_run, impex_job, impex_chunk, impex_content, impex_block);
diesel::allow_tables_to_appear_in_same_query!(impex_entry, impex_entry_archive);
diesel::allow_tables_to_appear_in_same_query!(impex_token, impex_session);
