# A row whose `path` is a movie: survey -> nuclei (in shards) -> tracks -> names -> traces.

MOVIE_DIRECTORY = f"{RESULTS}/movies/{{recording}}"
DEMO_MOVIE_DIRECTORY = f"{DEMO_DIRECTORY}/movie-{{worm,[0-9]+}}"


rule simulate_movie:
    input:
        RERUN_TRIGGER,
    output:
        movie=f"{DEMO_MOVIE_DIRECTORY}/movie.tif",
        beads=f"{DEMO_MOVIE_DIRECTORY}/beads.tif",
        neuropal=f"{DEMO_MOVIE_DIRECTORY}/neuropal.tif",
        behaviour=f"{DEMO_MOVIE_DIRECTORY}/behaviour.tsv",
        truth=f"{DEMO_MOVIE_DIRECTORY}/planted_activity.tsv",
    log:
        "resources/logs/simulate_movie/{worm}.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="demo_movies.simulate_movie",
        worm="{worm}",
    run:
        run_stage(locals())


rule survey_movie:
    input:
        RERUN_TRIGGER,
    output:
        survey=f"{MOVIE_DIRECTORY}/survey.nc",
        beads=f"{MOVIE_DIRECTORY}/beads.csv",
    log:
        f"{LOGS}/survey_movie/{{recording}}.log",
    conda:
        CPU_ENVIRONMENT
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_memory(3000),
        runtime=scale_runtime(20),
    params:
        stage="nuclei.write_survey",
        row=get_movie_columns,
    run:
        run_stage(locals())


rule find_nuclei:
    input:
        RERUN_TRIGGER,
        survey=rules.survey_movie.output.survey,
    output:
        nuclei=f"{MOVIE_DIRECTORY}/nuclei/{{shard,[0-9]+}}.nc",
    log:
        f"{LOGS}/find_nuclei/{{recording}}/{{shard}}.log",
        benchmark=f"{BENCHMARKS}/find_nuclei/{{recording}}/{{shard}}.tsv",
    conda:
        CPU_ENVIRONMENT
    threads: 4
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_memory(4000),
        runtime=scale_runtime(60),
    params:
        stage="nuclei.find_nuclei",
        row=get_movie_columns,
        shard="{shard}",
        shards=lambda wildcards: get_shard_counts()[wildcards.recording],
    run:
        run_stage(locals())


rule track_nuclei:
    input:
        RERUN_TRIGGER,
        survey=rules.survey_movie.output.survey,
        nuclei=lambda wildcards: expand(
            rules.find_nuclei.output.nuclei,
            recording=wildcards.recording,
            shard=range(1, get_shard_counts()[wildcards.recording] + 1),
        ),
    output:
        tracks=f"{MOVIE_DIRECTORY}/tracks.nc",
    log:
        f"{LOGS}/track_nuclei/{{recording}}.log",
        benchmark=f"{BENCHMARKS}/track_nuclei/{{recording}}.tsv",
    conda:
        CPU_ENVIRONMENT
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_memory(4000),
        runtime=scale_runtime(60),
    params:
        stage="tracks.write_tracks",
        movie=lambda wildcards: str(get_row(wildcards).path),
    run:
        run_stage(locals())


rule name_cells:
    input:
        RERUN_TRIGGER,
    output:
        cells=f"{MOVIE_DIRECTORY}/cells.nc",
        table=f"{MOVIE_DIRECTORY}/cells.csv",
    log:
        f"{LOGS}/name_cells/{{recording}}.log",
    conda:
        CPU_ENVIRONMENT
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_memory(4000),
        runtime=scale_runtime(20),
    params:
        stage="movie_traces.name_cells",
        row=get_neuropal_columns,
    run:
        run_stage(locals())


rule extract_traces:
    input:
        RERUN_TRIGGER,
        tracks=rules.track_nuclei.output.tracks,
        cells=lambda wildcards: rules.name_cells.output.cells if get_row(wildcards).neuropal else [],
    output:
        fates=f"{MOVIE_DIRECTORY}/fates.nc",
        traces=f"{MOVIE_DIRECTORY}/traces.nc",
        track_table=f"{MOVIE_DIRECTORY}/tracks.csv",
        name_table=f"{MOVIE_DIRECTORY}/names.csv",
    log:
        f"{LOGS}/extract_traces/{{recording}}.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="movie_traces.extract_traces",
        row=lambda wildcards: get_row(wildcards).select_columns(TraceColumns),
        corrections=lambda wildcards: get_row(wildcards).corrections,
    run:
        run_stage(locals())


rule match_flashes:
    input:
        RERUN_TRIGGER,
        traces=rules.extract_traces.output.traces,
    output:
        clock=f"{MOVIE_DIRECTORY}/camera_clock.nc",
    log:
        f"{LOGS}/match_flashes/{{recording}}.log",
    conda:
        CPU_ENVIRONMENT
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_memory(2000),
        runtime=scale_runtime(30),
    params:
        stage="camera_clock.match_flashes",
        row=lambda wildcards: get_row(wildcards).model_dump(
            include={"frames", "stage", "posture_rate_hz"}
        ),
    run:
        run_stage(locals())


rule draw_movie:
    input:
        RERUN_TRIGGER,
        survey=rules.survey_movie.output.survey,
        fates=rules.extract_traces.output.fates,
    output:
        quality=list_figure_files("tracking/{recording}"),
        contact_sheet=list_figure_files("contact_sheets/{recording}"),
    log:
        f"{LOGS}/draw_movie/{{recording}}.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="movie_figures.draw_movie_figures",
        row=get_movie_columns,
        name=lambda wildcards: get_row(wildcards).recording,
        simulated=lambda wildcards: get_row(wildcards).simulated,
    run:
        run_stage(locals())


rule movies:
    """Only the traces, tables and figures of the movies, to inspect before fitting."""
    input:
        list_movie_figures,


RECORDING_RESULTS.append(list_movie_figures)
